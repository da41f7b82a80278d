#!/bin/sh
# usage: install.sh URL FOLDER
# Puts this machine's client in FOLDER. URL is the folder that holds a release's files.
set -eu
url=${1:?the URL of a release}
folder=${2:?a folder}

case "$(uname -m)" in
  x86_64 | amd64) cpu=x86_64 ;;
  aarch64 | arm64) cpu=aarch64 ;;
  *) echo "no release of flakeline is built for $(uname -m)" >&2; exit 1 ;;
esac
case "$(uname -s)" in
  Linux) archive=flakeline-$cpu-unknown-linux-musl.tar.gz ;;
  Darwin) archive=flakeline-$cpu-apple-darwin.tar.gz ;;
  MINGW* | MSYS*) archive=flakeline-x86_64-pc-windows-msvc.tar.gz ;;
  *) echo "no release of flakeline is built for $(uname -s)" >&2; exit 1 ;;
esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for file in "$archive" SHA256SUMS; do
  curl --fail --silent --show-error --location --retry 3 --connect-timeout 10 --max-time 120 \
    --output "$scratch/$file" "$url/$file"
done

if command -v sha256sum >/dev/null; then
  sum=$(sha256sum <"$scratch/$archive")
else
  sum=$(shasum -a 256 <"$scratch/$archive")
fi
if ! grep -qxF "${sum%% *}  $archive" "$scratch/SHA256SUMS"; then
  echo "$archive does not match its checksum" >&2
  exit 1
fi
mkdir -p "$folder"
cd "$folder"
tar -xzf - <"$scratch/$archive"
