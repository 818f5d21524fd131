#!/bin/bash
# Build the Debian package, in build/package, and print its path.
source "$(dirname "$0")/../lib/dev.sh"

need_packages build package

# Debian's hardening flags. CMake does not read CPPFLAGS.
eval "$(DEB_BUILD_MAINT_OPTIONS=hardening=+all dpkg-buildflags --export=sh)"
CFLAGS+=" $CPPFLAGS"
configure build/package -DCMAKE_INSTALL_PREFIX=/usr -DTXBOX_EXAMPLES=OFF
rm -f build/package/*.deb
ninja -C build/package package >&2
echo "$PWD"/build/package/*.deb
