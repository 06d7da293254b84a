#!/bin/sh
# Writes the completion scripts of each shell into a folder.
set -eu
mkdir -p "$1"
for shell in bash zsh fish powershell; do
  CGO_ENABLED=0 go run -trimpath ./cmd/semel completion "$shell" >"$1/semel.$shell"
done
