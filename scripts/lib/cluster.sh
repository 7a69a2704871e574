# shellcheck shell=bash
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Hosts made of network namespaces, on one bridge. Source it after common.sh.

# Runs this script again in namespaces of its own, which end when it does.
isolate() {
	local unshare=(unshare --net --mount)

	[[ ${GPUPIPE_ISOLATED-} != "$$" ]] || return 0
	((EUID == 0)) || unshare+=(--map-root-user)
	"${unshare[@]}" true || skip "cannot make a network namespace"
	GPUPIPE_ISOLATED=$$ exec "${unshare[@]}" "$0" "$@"
}

# make_cluster COUNT: nodeN has eth0 at 192.0.2.N; its link here is also nodeN.
make_cluster() {
	local n

	[[ ${GPUPIPE_ISOLATED-} == "$$" ]] || die "call isolate first"
	mount -t tmpfs tmpfs /run
	ip link set lo up
	ip link add switch type bridge
	ip address add 192.0.2.254/24 dev switch
	ip link set switch up
	for ((n = 1; n <= $1; n++)); do
		ip netns add "node$n"
		ip link add "node$n" type veth peer name eth0 netns "node$n"
		ip link set "node$n" master switch up
		ip -n "node$n" link set eth0 addrgenmode none
		ip -n "node$n" address add "192.0.2.$n/24" dev eth0
		ip -n "node$n" link set eth0 up
		ip -n "node$n" link set lo up
	done
}
