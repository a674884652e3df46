# Copy to .github/workflows/streams.yml, and edit the two steps marked EDIT.
name: Streams

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      # EDIT: stream-harness is not on PyPI. Give the path of your copy of it, or its
      # repository as git+https://HOST/OWNER/stream-harness@COMMIT.
      - name: Install stream-harness
        run: pip install ./vendor/stream-harness

      # EDIT: install your own server, and give the command that starts it as --target-cmd below.
      - name: Install the server
        run: pip install "langgraph-cli[inmem]" .

      # Write the known failures once, with --write-known, and commit the file.
      - name: Run the gate
        run: >-
          stream-harness run
          --target-cmd 'langgraph dev --host 127.0.0.1 --port {port} --no-browser --no-reload'
          --known known-failures.yaml
          --markdown "$GITHUB_STEP_SUMMARY"
          --html reports/streams.html --junit reports/streams.xml --json reports/streams.json

      - name: Keep the reports and traces
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: stream-reports
          path: reports/
