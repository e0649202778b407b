name: donegate
description: Runs the checks of a pull request's base on its changes, in a sandbox.

inputs:
  base:
    description: The commit that has the criteria. Required outside pull requests and merge queues.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  arguments:
    description: More arguments for `donegate check`, one on each line.
    default: ""
  working-directory:
    description: The directory in which donegate starts.
    default: "."
  install:
    description: With `false`, the action uses the donegate on PATH.
    default: "true"
  release-url:
    description: The URL of a directory with the release's archives. By default, the release of this action's version.
    default: ""

outputs:
  report:
    description: The path of the JSON report.
    value: ${{ steps.check.outputs.report }}

runs:
  using: composite
  steps:
    - if: inputs.install != 'false'
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        RELEASE_URL: ${{ inputs.release-url }}
      run: '"$GITHUB_ACTION_PATH/install"'
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        EXTRA_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/check"'
