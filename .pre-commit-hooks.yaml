- id: cudaresolve-check
  name: cudaresolve check
  description: Check that the GPU packages in a lock run on the target GPU and driver
  entry: cudaresolve check
  language: python
  language_version: python3.14
  files: (^|/)(requirements[^/]*\.lock|uv\.lock|poetry\.lock|pylock\.([^/.]+\.)?toml)$
  require_serial: true
