name: sbi_source_nz
version: 0.2.0
purpose: Load the redshift distributions of the source galaxies
url: ''
interface: sbi_source_nz.py
attribution:
- cosmosis-sbi
rules: Cite the KiDS-1000 papers if you use the release files.
cite: []
assumptions:
- A histogram is taken at its midpoints, with n = 0 at z = 0
explanation: Reads the NZ_<sample> extension of a 2pt FITS file, the tracers of a SACC file or columns
  of text, or builds the smooth KiDS-like distributions.
params:
  nz_file:
    meaning: A 2pt FITS or SACC file, one or more text files, kids1000 for the release, or kids_like
      for the mock survey
    type: str
    default: null
  sample:
    meaning: The galaxy sample; its section is nz_<sample>
    type: str
    default: source
inputs: {}
outputs:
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
