# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The comparison of ofi_gpupipe with its peers, run by the compare script."""
