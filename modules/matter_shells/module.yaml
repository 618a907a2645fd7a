name: sbi_matter_shells
version: 0.2.0
purpose: Spectra of shells of matter, and their lensing and alignment weights
url: ''
interface: sbi_matter_shells.py
attribution:
- cosmosis-sbi
rules: ''
cite: []
assumptions:
- Flat space
- The Limber approximation, so shells are independent
- Non-linear alignment (NLA) model
explanation: Cuts the line of sight into shells, within which matter is weighted by its distance.
params:
  sample:
    meaning: The galaxy sample; its section is nz_<sample>
    type: str
    default: source
  edges:
    meaning: Redshifts of the shells' edges, from 0. The default is the 19 shells of KiDS-SBI, to z
      = 2
    type: real 1d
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
  cosmological_parameters:
    h0:
      meaning: H0 / (100 km/s/Mpc)
      type: real
    omega_m:
      meaning: Matter density
      type: real
  intrinsic_alignment_parameters:
    a:
      meaning: Alignment amplitude at z0
      type: real
    alpha:
      meaning: Power of (1 + z) / (1 + z0)
      type: real
      default: 0.0
    z0:
      meaning: Pivot redshift
      type: real
      default: 0.5
  distances:
    z:
      meaning: Redshifts
      type: real 1d
    d_m:
      meaning: Comoving distance in Mpc
      type: real 1d
  matter_power_lin:
    z:
      meaning: Redshifts
      type: real 1d
    k_h:
      meaning: Wavenumbers in h/Mpc
      type: real 1d
    p_k:
      meaning: Linear matter power in (Mpc/h)^3
      type: real 2d
  matter_power_nl:
    z:
      meaning: Redshifts
      type: real 1d
    k_h:
      meaning: Wavenumbers in h/Mpc
      type: real 1d
    p_k:
      meaning: Non-linear matter power in (Mpc/h)^3
      type: real 2d
  nz_<sample>:
    nbin:
      meaning: Number of bins
      type: int
    nz:
      meaning: Number of redshifts
      type: int
    z:
      meaning: Redshifts
      type: real 1d
    bin_i:
      meaning: Normalised n(z) of bin i
      type: real 1d
outputs:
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
