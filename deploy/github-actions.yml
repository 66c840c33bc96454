# Untested. Copy it to .github/workflows/, and set the variable BESTBEFORE_SOURCE to the git URL
# of bestbefore. A runner forgets its files, so the store must be Redis or Upstash.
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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: pip install "bestbefore[redis] @ git+$SOURCE"
        env:
          SOURCE: ${{ vars.BESTBEFORE_SOURCE }}
      # A store that is down cannot hold the note of its own outage, so the cache carries that file
      # from run to run. The second run in a row that finds the store down pages.
      - uses: actions/cache/restore@v4
        with:
          path: .outage
          key: outage-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: outage-
      - run: |
          mkdir -p .outage && touch .outage/keep
          if [ -f .outage/note ]; then mv .outage/note .bestbefore-outage.json; fi
          bestbefore run --due --store "$STORE"
          if [ -f .bestbefore-outage.json ]; then cp .bestbefore-outage.json .outage/note; fi
          bestbefore check --store "$STORE"
        shell: bash {0}
        env:
          STORE: ${{ secrets.REDIS_URL }}
          PAGER_URL: ${{ secrets.PAGER_URL }}  # and every other variable that the file names
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: .outage
          key: outage-${{ github.run_id }}-${{ github.run_attempt }}
