- id: cudaresolve-check
  name: cudaresolve check
  description: Check that the GPU packages in a lock run on the target GPU and driver
  entry: cudaresolve check
  language: python
  files: (^|/)(requirements[^/]*\.lock|uv\.lock|poetry\.lock|pylock\.([^/.]+\.)?toml)$
  require_serial: true
