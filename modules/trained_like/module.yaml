name: sbi_trained_like
version: 0.2.0
purpose: The learned likelihood of a finished sbi run
url: ''
interface: sbi_trained_like.py
attribution:
- cosmosis-sbi
rules: ''
cite: []
assumptions:
- The run's data are independent of those of every other likelihood in the pipeline
- What the run held fixed keeps its value, or does not affect the run's data
explanation: Reads the parameters that the run varied, and gives its log-likelihood without its prior. That
  is zero outside the trained prior's range, and is lowered beyond the region that the simulations support.
params:
  run:
    meaning: The run's chain, its .sbi folder or its model.npz
    type: str
    default:
  name:
    meaning: The name of the likelihood. By default, that of the module's section
    type: str
    default: ''
  other_terms:
    meaning: keep or drop the run's likelihood terms that have no data vector. Needed if it has any
    type: str
    default: ''
  rename:
    meaning: Pairs old=new, of sections or of section/name, for parameters to read from elsewhere
    type: str
    default: ''
  section:
    meaning: The section of parameters whose names have none, as in a model trained from Python
    type: str
    default: ''
inputs:
  <section>:
    <parameter>:
      meaning: Each parameter that the run varied
      type: real
outputs:
  likelihoods:
    <name>_like:
      meaning: The log-likelihood
      type: real
  support:
    <name>_strain:
      meaning: Above 1 beyond the support, and next to an end of the trained prior that cuts this one.
        It is always written to the chain
      type: real
