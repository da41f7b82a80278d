# Include this file, and let a job extend `.flakeline`:
#
#   unit:
#     extends: .flakeline
#     variables:
#       FLAKELINE_RUN: pytest --junitxml=reports/unit.xml
#       FLAKELINE_REPORTS: reports/*.xml
#
# Set FLAKELINE_URL and a masked FLAKELINE_TOKEN among the project's CI/CD variables. Unless the job's image has
# the client, it needs curl, and FLAKELINE_DOWNLOAD_URL set to the folder that holds a release's files.
# FLAKELINE_ARGS holds further flags for the client, separated by spaces.
.flakeline:
  script:
    - |
      (
        set -f
        : "${FLAKELINE_RUN:?set it to the command that runs the tests}"
        : "${FLAKELINE_REPORTS:?set it to where the tests write their reports}"
        if ! command -v flakeline >/dev/null; then
          folder=$(mktemp -d)
          PATH=$folder:$PATH
          curl --fail --silent --show-error --location --retry 3 --connect-timeout 10 --max-time 60 \
            --output "$folder/install.sh" "${FLAKELINE_DOWNLOAD_URL:-}/install.sh" &&
            sh "$folder/install.sh" "$FLAKELINE_DOWNLOAD_URL" "$folder" ||
            echo "Flakeline could not be installed, so nothing is uploaded and no failure is excused." >&2
        fi
        # A pipe must not hide the runner's exit code, where the shell can see to that.
        if command -v bash >/dev/null; then set -- bash -eo pipefail; else set -- sh -e; fi
        if command -v flakeline >/dev/null; then
          set -- flakeline run ${FLAKELINE_ARGS:-} --report $FLAKELINE_REPORTS -- "$@"
        fi
        exec "$@" -c "$FLAKELINE_RUN"
      )
