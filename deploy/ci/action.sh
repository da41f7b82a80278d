#!/usr/bin/env bash
# The GitHub Action of action.yml. It keeps to Bash 3.2, which is what macOS has.
set -eo pipefail
source_root=$(dirname "$0")/../..

install_client() {
  local version releases folder=$RUNNER_TEMP/flakeline
  # The version of the action's own checkout, so that pinning the action by a commit pins the client too.
  version=$(sed -n 's/^version = "\(.*\)".*/\1/p' "$source_root/Cargo.toml")
  releases=$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download
  sh "$source_root/deploy/ci/install.sh" "${INPUT_DOWNLOAD_URL:-$releases/v$version}" "$folder" || return
  echo "$folder" >>"$GITHUB_PATH"
  PATH=$(cd "$folder" && pwd):$PATH
}

reports=()
while read -r line; do
  if [ -n "$line" ]; then reports+=("$line"); fi
done <<<"${INPUT_REPORTS//$'\r'/}"

# xargs honours quotes, and expands nothing. The first pass only stops at a quote that is not closed.
xargs true <<<"$INPUT_ARGS"
flags=()
while IFS= read -r -d '' flag; do
  if [ -n "$flag" ]; then flags+=("$flag"); fi
done < <(xargs printf '%s\0' <<<"$INPUT_ARGS")

if [ ${#reports[@]} = 0 ] && [ -n "$INPUT_RUN$INPUT_EXIT_CODE" ]; then
  echo "::error::Set the input 'reports' to where the tests write theirs."
  exit 2
fi
tests=("$BASH" --noprofile --norc -eo pipefail -c "$INPUT_RUN")

# Trouble with the download leaves a build as its tests left it. Where nobody told us how that was, it is red.
if ! command -v flakeline >/dev/null && ! install_client; then
  echo "::warning::Flakeline could not be installed, so nothing is uploaded and no failure is excused."
  if [ -n "$INPUT_RUN" ]; then exec "${tests[@]}"; fi
  if [ "$INPUT_UPLOAD_ONLY" = true ] || [ "$INPUT_EXIT_CODE" = 0 ]; then exit 0; fi
  exit 1
fi

if [ ${#reports[@]} = 0 ]; then
  exec flakeline --version
elif [ -n "$INPUT_RUN" ]; then
  exec flakeline run "${flags[@]}" "${reports[@]/#/--report=}" -- "${tests[@]}"
elif [ "$INPUT_UPLOAD_ONLY" = true ]; then
  flakeline upload "${flags[@]}" -- "${reports[@]}" || {
    status=$?
    if [ $status != 3 ]; then exit $status; fi
    echo "::warning::Flakeline did not take the upload."
  }
else
  exec flakeline gate "${flags[@]}" ${INPUT_EXIT_CODE:+"--exit-code=$INPUT_EXIT_CODE"} -- "${reports[@]}"
fi
