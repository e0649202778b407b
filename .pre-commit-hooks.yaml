- id: donegate
  name: donegate
  description: Runs the checks of donegate.toml in a sandbox, with the donegate on PATH.
  entry: donegate check --fail-fast
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: 3.2.0
