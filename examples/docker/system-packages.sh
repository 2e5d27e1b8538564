#!/bin/sh
# Installs the Debian packages on the `system:` line of a lock, if it has one.
set -eu
packages=$(sed -n 's/^# system: //p' "$1")
if [ -n "$packages" ]; then
  apt-get update
  echo "$packages" | xargs apt-get install --yes --no-install-recommends
  apt-get clean
fi
