# Tests a project's RDMA code on a stock GitHub runner. Copy it to .github/workflows/, and set the repository
# variable VERBENA_REPOSITORY to the OWNER/NAME that holds Verbena's source.
name: RDMA tests
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.VERBENA_REPOSITORY }}
          path: .verbena

      - name: Install Verbena
        run: |
          make -C .verbena package
          sudo apt-get install -y ./.verbena/build/verbena_*.deb

      - name: Give the device to every later step
        run: verbena env --plain >> "$GITHUB_ENV"

      - name: Test
        run: |
          ibv_devinfo
          make test
