name: sbi_cl_vector
version: 0.2.0
purpose: Assemble the theory vector, covariance and data of shear power spectra in a SACC file
url: ''
interface: sbi_cl_vector.py
attribution:
- cosmosis-sbi
rules: ''
cite: []
assumptions:
- No B modes
- The data have had their noise bias removed
- The covariance is fixed, and its lower triangle is used
explanation: Applies scale cuts and each point's window. The vector is sorted by pair of bins and then
  by multipole. It writes no likelihood.
params:
  data_file:
    meaning: A SACC file with galaxy_shear_cl_ee or cl_ee
    type: str
    default: null
  name:
    meaning: Prefix of the outputs
    type: str
    default: cl
  input_section_name:
    meaning: The section that holds the spectra
    type: str
    default: shear_cl
  ell_range:
    meaning: Lowest and highest nominal multipole to keep
    type: real 1d
    default: ''
  ell_range_<i>_<j>:
    meaning: The same for one pair of bins, replacing the general cut
    type: real 1d
    default: ''
inputs:
  shear_cl:
    nbin:
      meaning: Number of bins
      type: int
    ell:
      meaning: Multipoles
      type: real 1d
    bin_i_j:
      meaning: Shear power, alignments included, for bins i >= j
      type: real 1d
outputs:
  data_vector:
    <name>_theory:
      meaning: Theory vector
      type: real 1d
    <name>_covariance:
      meaning: Covariance
      type: real 2d
    <name>_data:
      meaning: Measured vector
      type: real 1d
