#!/bin/sh
# The service is left off, since it cannot run before it is told where the app is. An upgrade restarts it if it runs.
set -eu
if [ "$1" = configure ] && [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart semel.service
fi
