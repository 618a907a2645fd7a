name: sbi_band_powers
version: 0.2.0
purpose: E-mode band powers as KiDS measures them, and their data vector
url: ''
interface: sbi_band_powers.py
attribution:
- cosmosis-sbi
rules: Cite the KiDS-1000 papers if you use the release files.
cite:
- Joachimi et al. 2021, arXiv:2007.01844
assumptions:
- Flat sky
- No B modes
- The power is constant below the first multipole and falls as ell^-2.5 above the last
- The covariance is fixed, and its lower triangle is used
explanation: Integrates xi+ and xi-, with a Hann taper at both ends, against the filters of
  logarithmic top-hat bands. With a data_file it also assembles the data vector. It writes no likelihood.
params:
  l_min:
    meaning: Lowest edge of the bands
    type: real
    default: null
  l_max:
    meaning: Highest edge of the bands, up to 20000
    type: real
    default: null
  nbands:
    meaning: Number of logarithmic bands, up to 100
    type: int
    default: null
  theta_min:
    meaning: Lowest angle of the measurement, in arcminutes
    type: real
    default: null
  theta_max:
    meaning: Highest angle of the measurement, in arcminutes
    type: real
    default: null
  delta_x:
    meaning: Width in ln theta of the taper that is centred on each end; 0 for none
    type: real
    default: null
  data_file:
    meaning: A 2pt FITS file, or kids1000 for the release
    type: str
    default: ''
  data_set:
    meaning: The extension that holds the band powers
    type: str
    default: PeeE
  name:
    meaning: Prefix of the outputs in data_vector
    type: str
    default: band_powers
  input_section_name:
    meaning: The section that holds the spectra
    type: str
    default: shear_cl
  output_section_name:
    meaning: The section for the powers of every pair of bins
    type: str
    default: bandpower_shear_e
  ell_range:
    meaning: Lowest and highest band centre to keep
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
  bandpower_shear_e:
    nbin:
      meaning: Number of bins
      type: int
    ell:
      meaning: Geometric centres of the bands
      type: real 1d
    l_min_vec:
      meaning: Lower edges
      type: real 1d
    l_max_vec:
      meaning: Upper edges
      type: real 1d
    bin_i_j:
      meaning: Band powers, close to the mean of ell^2 C(ell), for bins i >= j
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
