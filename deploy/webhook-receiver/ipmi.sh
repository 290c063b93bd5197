#!/bin/sh
# A script for receiver.js, for machines whose BMCs speak only IPMI. A release is a power-off, and wipes nothing.
# MACHINES_FILE has one "UUID BMC-address" a line. IPMI_USER and IPMI_PASSWORD are the login.
set -eu
action=$1
uuid=$2

bmc=$(awk -v uuid="$uuid" 'index(tolower($1), uuid) { sub(/\r$/, ""); print $2; exit }' "$MACHINES_FILE")
[ -n "$bmc" ] || exit 3
power() { ipmitool -I lanplus -H "$bmc" -U "$IPMI_USER" -E chassis power "$1"; }

case $action in
  status)
    case $(power status) in
      *"is on") echo running ;;
      *"is off") echo released ;;
      *) exit 1 ;;
    esac
    ;;
  release | power-off) power off ;;
  join) power on ;;
  *) echo "$action is not offered" >&2; exit 1 ;;
esac
