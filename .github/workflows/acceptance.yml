# Runs `make acceptance` against real RKE2. Each job has a virtual machine that is thrown away afterwards.
name: acceptance

on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  acceptance:
    name: ${{ matrix.channel }}, profile ${{ matrix.profile }}
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        channel: [stable, latest]
        profile: [none, cis]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # The package's version counts the commits.
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
          cache: false

      - name: Install RKE2
        env:
          CHANNEL: ${{ matrix.channel }}
        run: |
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/install.sh" https://get.rke2.io
          sudo INSTALL_RKE2_CHANNEL="$CHANNEL" sh "$RUNNER_TEMP/install.sh"
          # The runner's image lets anyone write here, and the steward restarts no RKE2 that others may replace.
          sudo chown root:root /usr/local /usr/local/bin
          sudo chmod go-w /usr/local /usr/local/bin
          sudo mkdir -p /etc/rancher/rke2
          echo "# Written by the acceptance workflow." | sudo tee /etc/rancher/rke2/config.yaml

      - name: Prepare the host for the CIS profile
        if: matrix.profile == 'cis'
        run: |
          sudo sysctl --load /usr/local/share/rke2/rke2-cis-sysctl.conf
          sudo useradd --system --user-group --no-create-home --shell /usr/sbin/nologin etcd
          echo "profile: cis" | sudo tee --append /etc/rancher/rke2/config.yaml

      - name: Start RKE2
        timeout-minutes: 20
        run: |
          sudo systemctl enable --now rke2-server
          kubectl=(sudo /var/lib/rancher/rke2/bin/kubectl --kubeconfig /etc/rancher/rke2/rke2.yaml)
          until "${kubectl[@]}" wait --for=condition=Ready node --all; do sleep 5; done

      - name: Run the stories
        run: sudo env PATH="$PATH" make acceptance DISPOSABLE="$(uname -n)"

      - name: Let the runner read the results
        if: always()
        run: if [ -d dist/acceptance ]; then sudo chown -R "$USER" dist/acceptance; fi
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: acceptance-${{ matrix.channel }}-${{ matrix.profile }}
          path: dist/acceptance
