#!/bin/sh
# Judges the installed packages against the GPU that the container really has, and then starts.
cudaresolve detect >/dev/null || exit # doctor alone would go on without a GPU.
cudaresolve doctor --offline --no-fix >&2
status=$?
# 3 means that something could not be checked, which is reported but does not stop the start.
[ "$status" -eq 0 ] || [ "$status" -eq 3 ] || exit "$status"
exec "$@"
