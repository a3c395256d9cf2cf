# Gates a branch of any repository, for patches that may not touch workflows.
name: gate any branch
on:
  workflow_dispatch:
    inputs:
      repository:
        description: A PostgreSQL repository on GitHub, as owner/name
        required: true
        default: postgres/postgres-cfbot
      ref:
        description: A branch, tag or commit, such as cf/1234
        required: true
      profile:
        type: choice
        options: [quick, smoke, full]
      shards:
        description: How many runners share the gates
        default: "1"
      args:
        description: More options for pytest
      search:
        description: Seconds to search for the worst case
permissions:
  contents: read
jobs:
  gate:
    uses: ./.github/workflows/gate.yml
    with:
      repository: ${{ inputs.repository }}
      ref: ${{ inputs.ref }}
      profile: ${{ inputs.profile }}
      shards: ${{ inputs.shards }}
      args: ${{ inputs.args }}
      search: ${{ inputs.search }}
