#!/bin/sh
# Even a purge keeps /var/lib/semel: without its records, a retry could run twice.
set -eu
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
fi
