name: sbi_cosebis
version: 0.2.0
purpose: E modes of the logarithmic COSEBIs, and their data vector
url: ''
interface: sbi_cosebis.py
attribution:
- cosmosis-sbi
rules: Cite the KiDS-1000 papers if you use the release files.
cite:
- Schneider, Eifler & Krause 2010, arXiv:1002.2136
assumptions:
- Flat sky
- No B modes
- The power is constant below the first multipole and falls as ell^-2.5 above the last
- The covariance is fixed, and its lower triangle is used
explanation: Integrates xi+ against filters that it builds at set-up, for any range of angles. With a
  data_file it also assembles the data vector. It writes no likelihood.
params:
  theta_min:
    meaning: Lowest angle of the measurement, in arcminutes
    type: real
    default: null
  theta_max:
    meaning: Highest angle of the measurement, in arcminutes
    type: real
    default: null
  n_max:
    meaning: Number of modes, up to 20. Higher ones in the file are left out
    type: int
    default: 5
  data_file:
    meaning: A 2pt FITS or SACC file, or kids1000 for the release
    type: str
    default: ''
  data_set:
    meaning: The extension of a 2pt FITS file that holds the modes
    type: str
    default: En
  name:
    meaning: Prefix of the outputs in data_vector
    type: str
    default: cosebis
  input_section_name:
    meaning: The section that holds the spectra
    type: str
    default: shear_cl
  output_section_name:
    meaning: The section for the modes of every pair of bins
    type: str
    default: cosebis
  mode_range:
    meaning: Lowest and highest mode to keep
    type: real 1d
    default: ''
  mode_range_<i>_<j>:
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
  cosebis:
    nbin:
      meaning: Number of bins
      type: int
    n:
      meaning: Numbers of the modes
      type: int 1d
    bin_i_j:
      meaning: E_n in radians squared, for bins i >= j
      type: real 1d
  data_vector:
    <name>_theory:
      meaning: Theory vector, with a data_file
      type: real 1d
    <name>_covariance:
      meaning: Covariance, with a data_file
      type: real 2d
    <name>_data:
      meaning: Measured vector, with a data_file
      type: real 1d
