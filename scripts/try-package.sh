#!/usr/bin/env bash
# Installs what `npm pack` builds outside the checkout, and runs its demo, which starts `slipway serve`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
elsewhere=$(mktemp -d)
trap 'rm -rf "$elsewhere"' EXIT
cd "$elsewhere"
npm pack --silent "$checkout" >/dev/null
echo '{ "type": "module" }' >package.json
npm install --silent ./slipway-*.tgz
node -e "import('slipway').then(({ SlipwayClient }) => process.exit(SlipwayClient ? 0 : 1))"
npx --no-install slipway demo --machines 4 --exit
