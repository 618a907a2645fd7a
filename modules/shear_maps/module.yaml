name: sbi_shear_maps
version: 0.2.0
purpose: One realisation of a survey's shear maps
url: ''
interface: sbi_shear_maps.py
attribution:
- cosmosis-sbi
rules: ''
cite: []
assumptions:
- Lognormal or Gaussian shells
- No source clustering or reduced shear
- Gaussian shape noise in each pixel
explanation: Draws the shells, lenses each bin, and adds biases, the footprint and shape noise. Name
  it in [sbi] noise_module, so that each cosmology gives several realisations.
params:
  footprint:
    meaning: kids1000, a text file of tiles, or a HEALPix FITS mask
    type: str
  density:
    meaning: Effective galaxies in an unmasked square arcminute, for each bin
    type: real 1d
  dispersion:
    meaning: Ellipticity dispersion in each component, for all bins or for each
    type: real 1d
  geometry:
    meaning: flat or sphere
    type: str
    default: flat
  nside:
    meaning: HEALPix resolution; flat pixels have the same area
    type: int
    default: 512
  padding:
    meaning: Empty degrees between the north and south edges of the flat strips' periodic box
    type: real
    default: 4.5
  pixel_window:
    meaning: Average the shear over each pixel
    type: bool
    default: true
  fields:
    meaning: lognormal or gaussian
    type: str
    default: lognormal
  m_error:
    meaning: Scatter of a fully correlated multiplicative bias between realisations, for all bins or
      for each
    type: real 1d
    default: 0.0
  depth_density:
    meaning: Change in ln density for one standard deviation of depth, for all bins or for each
    type: real 1d
    default: 0.0
  depth_dispersion:
    meaning: The same for ln dispersion
    type: real 1d
    default: 0.0
  depth_redshift:
    meaning: The same for the sources' redshifts
    type: real 1d
    default: 0.0
  other_parameters:
    meaning: Patterns such as section/name, for values that another module reads and this one should
      let through
    type: str
    default: ''
  model_version:
    meaning: If given, the run stops unless the map model has this version
    type: int
    default: 0
inputs:
  matter_shells:
    ell:
      meaning: Multipoles
      type: real 1d
    spectra:
      meaning: Angular power of each shell's density contrast
      type: real 2d
    lensing:
      meaning: Each bin's convergence, alignments included, for a unit contrast in each shell
      type: real 2d
    lensing_slope:
      meaning: Its derivative with a shift in the bin's redshifts
      type: real 2d
  shell_parameters:
    shift:
      meaning: Minus the least density contrast of a lognormal shell
      type: real
      default: 1.0
  shear_calibration_parameters:
    mi:
      meaning: Multiplicative bias of bin i; give all or none
      type: real
      default: 0.0
  additive_bias_parameters:
    c1_i:
      meaning: Additive bias of bin i along east-west; give all of c1 and c2, or none
      type: real
      default: 0.0
    c2_i:
      meaning: Additive bias of bin i along the north-east diagonal
      type: real
      default: 0.0
  sbi:
    seed:
      meaning: Fixes the realisation; without it each is fresh
      type: int
outputs:
  shear_maps:
    shear:
      meaning: Weighted shear, by bin, component and footprint pixel
      type: real 3d
    noise_power:
      meaning: Each bin's shape noise in the power of the masked maps
      type: real 1d
    is_simulated:
      meaning: F for the maps of a catalogue
      type: bool
