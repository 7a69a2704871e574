#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Generates configure from a git checkout.
set -eu
cd "$(dirname "$0")"
autoreconf --install
