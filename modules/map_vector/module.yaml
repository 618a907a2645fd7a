name: sbi_map_vector
version: 0.2.0
purpose: The maps' statistics as one simulated vector, beside the observed one
url: ''
interface: sbi_map_vector.py
attribution:
- cosmosis-sbi
rules: ''
cite: []
assumptions: []
explanation: Joins the statistics, and supplies a mock or a measured observation. It also leaves the
  report a map to draw.
params:
  statistics:
    meaning: Names in the section map_statistics, in order
    type: str
  name:
    meaning: The prefix of the keys in data_vector
    type: str
    default: maps
  data:
    meaning: A file from `cosmosis-sbi measure`, a text or .npy vector, or kids1000
    type: str
    default: ''
  truth:
    meaning: In place of data, a values file for a mock observation
    type: str
    default: ''
  observation_seed:
    meaning: The seed of the mock's realisation
    type: int
    default: 0
  observation_file:
    meaning: Where the mock is kept; by default <chain>.<module>.npz
    type: str
    default: ''
  model_version:
    meaning: If given, the run stops unless the map model has this version
    type: int
    default: 0
inputs:
  map_statistics:
    <statistic>:
      meaning: Each of the statistics
      type: real 1d
  map_expectations:
    <statistic>:
      meaning: Its mean, if known
      type: real 1d
outputs:
  data_vector:
    <name>_simulation:
      meaning: The statistics of this realisation
      type: real 1d
    <name>_data:
      meaning: The observation
      type: real 1d
    <name>_theory:
      meaning: The mean, if it is known for every statistic
      type: real 1d
