name: sbi_twopoint_vector
version: 0.2.0
purpose: Assemble the xi+/- theory vector, covariance and data
url: ''
interface: sbi_twopoint_vector.py
attribution:
- cosmosis-sbi
rules: Cite the KiDS-1000 papers if you use the release files.
cite: []
assumptions:
- The covariance is fixed, and its lower triangle is used
- Bins are averaged with weight theta
explanation: Applies scale cuts, and takes the theory at each point's angle or averaged over its bin.
  The vector is xi+ and then xi-, each sorted by pair of bins and then by angle. It writes no likelihood.
params:
  data_file:
    meaning: A 2pt FITS or SACC file, kids1000 for the release, or kids_like for the mock survey
    type: str
    default: null
  name:
    meaning: Prefix of the outputs
    type: str
    default: xipm
  bin_average:
    meaning: Average over bins; F takes the value at the file's angle
    type: bool
    default: true
  log_bins:
    meaning: Lowest edge and highest edge in arcminutes, and number of logarithmic bins, in place
      of ANGLEMIN and ANGLEMAX
    type: real 1d
    default: ''
  angle_range_<xip|xim>:
    meaning: Lowest and highest angle to keep, in arcminutes
    type: real 1d
    default: ''
  angle_range_<xip|xim>_<i>_<j>:
    meaning: The same for one pair of bins, replacing the general cut
    type: real 1d
    default: ''
inputs:
  shear_xi_plus:
    nbin:
      meaning: Number of bins
      type: int
    theta:
      meaning: Angles in radians
      type: real 1d
    bin_i_j:
      meaning: xi+ for bins i >= j
      type: real 1d
  shear_xi_minus:
    nbin:
      meaning: Number of bins
      type: int
    theta:
      meaning: Angles in radians
      type: real 1d
    bin_i_j:
      meaning: xi- for bins i >= j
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
      meaning: Measured vector; absent for kids_like
      type: real 1d
