# Untested. Copy it to .github/workflows/, and set the variable BESTBEFORE_SOURCE to the git URL
# of bestbefore. A runner forgets its files, so the store must be Redis or Upstash.
#
# In a public repository, GitHub turns a schedule off after 60 days without activity. Set
# `heartbeat` in bestbefore.toml, so that you hear of it.
name: freshness
on:
  schedule:
    - cron: "*/15 * * * *"
  workflow_dispatch:
concurrency: freshness
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.11"}
      - run: pip install "bestbefore[redis] @ git+$SOURCE"
        env:
          SOURCE: ${{ vars.BESTBEFORE_SOURCE }}
      # A store cannot hold the notes on its own outage or loss. They are the two hidden files
      # below, which the cache carries from run to run.
      - uses: actions/cache/restore@v5
        with:
          path: |
            .bestbefore-outage.json
            .bestbefore-known-*.json
          key: notes-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: notes-
      - run: |
          bestbefore run --due --store "$STORE"
          bestbefore check --store "$STORE"
        shell: bash {0}
        env:
          STORE: ${{ secrets.REDIS_URL }}
          PAGER_URL: ${{ secrets.PAGER_URL }}  # and every other variable that the file names
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: |
            .bestbefore-outage.json
            .bestbefore-known-*.json
          key: notes-${{ github.run_id }}-${{ github.run_attempt }}
