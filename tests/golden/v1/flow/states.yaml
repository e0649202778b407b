name: ship
version: 1
states:
  build: {description: Build, program: touch built, program_timeout: 1m}
  approve: {description: Approve, gating: true}
  done: {description: Done, final: true}
transitions:
  - {from: build, to: approve, description: Built, exit_code: 0}
  - {from: approve, to: done, description: Approved}
profiles:
  main: {initial: build, allowed: [build, approve, done]}
node_policy: {root: main, default: main}
