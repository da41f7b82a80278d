name: Flakeline
description: Runs your tests, uploads their reports, and excuses only the known failures of quarantined tests
branding: {icon: shield, color: blue}

inputs:
  url:
    description: The Flakeline server
    required: true
  token:
    description: A token that may upload
  reports:
    description: Files, folders or globs, one a line. With none, the action only installs the client
  run:
    description: The Bash script that runs the tests. Without it, the action gates on reports that already exist
  exit-code:
    description: Without `run`, the exit code of the step that ran the tests
  upload-only:
    description: Without `run`, set to true to upload and decide nothing
    default: "false"
  args:
    description: Further flags for the client, such as `--variant firefox --ran-all`
  working-directory:
    description: Where `run` and `reports` start from
    default: .
  download-url:
    description: A folder that holds a release's files. By default, the release of this action's own version

runs:
  using: composite
  steps:
    # Inputs travel as variables, so that no text in them is ever read as part of this script.
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/deploy/ci/action.sh"
      env:
        FLAKELINE_URL: ${{ inputs.url }}
        FLAKELINE_TOKEN: ${{ inputs.token }}
        INPUT_REPORTS: ${{ inputs.reports }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_EXIT_CODE: ${{ inputs.exit-code }}
        INPUT_UPLOAD_ONLY: ${{ inputs.upload-only }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_DOWNLOAD_URL: ${{ inputs.download-url }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
