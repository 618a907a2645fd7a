name: sbi_map_statistic
version: 0.2.0
purpose: Band powers, third moments, peak counts or the l1 norm of shear maps
url: ''
interface: sbi_map_statistic.py
attribution:
- cosmosis-sbi
rules: ''
cite: []
assumptions: []
explanation: Measures one statistic of the maps of an earlier shear_maps module. List it once for each.
params:
  statistic:
    meaning: pseudo_cl, third_moments, peak_counts or l1_norm; by default the name of the module's section
    type: str
    default: ''
  multipoles:
    meaning: The lowest and highest multipole
    type: real 1d
    default: 76 712
  bands:
    meaning: For pseudo_cl, the number of logarithmic bands
    type: int
    default: 6
  modes:
    meaning: For pseudo_cl, EE, BB or both
    type: str
    default: EE BB
  decouple:
    meaning: For pseudo_cl, undo the mask's mixing
    type: bool
    default: false
  scales:
    meaning: For the others, standard deviations of Gaussian filters in arcminutes
    type: real 1d
    default: 2 10
  bins:
    meaning: For the others, any of singles, pairs and all
    type: str
    default: singles
  clip:
    meaning: For third_moments, the largest size of signal-to-noise that a pixel counts with
    type: real
    default: 6.0
  levels:
    meaning: Signal-to-noise edges; by default 0 1 2 3 for peak_counts and -2 -1 0 1 2 3 for l1_norm
    type: real 1d
  model_version:
    meaning: If given, the run stops unless the map model has this version
    type: int
    default: 0
inputs:
  shear_maps:
    shear:
      meaning: Weighted shear, by bin, component and footprint pixel
      type: real 3d
    noise_power:
      meaning: Each bin's shape noise in the power of the masked maps
      type: real 1d
outputs:
  map_statistics:
    <section>:
      meaning: The statistic, under the name of the module's section
      type: real 1d
  map_expectations:
    <section>:
      meaning: The mean of pseudo_cl over realisations, where it is known
      type: real 1d
