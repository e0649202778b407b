#!/usr/bin/env bash
# Passes if the changelog named by $1 has a heading for the crate's present version.
set -euo pipefail

# A package id ends in #VERSION or @VERSION.
id=$(cargo pkgid --offline)
version=${id##*[#@]}
literal=$(sed 's/[.+]/\\&/g' <<<"$version")
if ! grep -Eq "^#+ (.*[^0-9.])?$literal([^-+.0-9A-Za-z]|$)" -- "$1"; then
  echo "$1 has no heading for version $version" >&2
  exit 1
fi
