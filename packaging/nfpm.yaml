# What ./deb packs. That script sets the variables.
name: tendril
arch: ${ARCH}
version: ${VERSION}
section: net
priority: optional
maintainer: The Tendril project
license: Apache-2.0
description: |-
  hand network work to agents, and stay in charge
  Tendril runs on each node of a network. The nodes form a secure control plane
  by themselves, so that an agent can be found, reached, stopped and undone
  even after it has broken the network.
depends: [systemd | systemd-standalone-sysusers | systemd-sysusers]
umask: 0o022
contents:
  - {src: "${BUILD}/tendril", dst: /usr/bin/tendril, expand: true}
  - {src: "${BUILD}/man/*", dst: /usr/share/man/man1/, expand: true}
  - {src: "${BUILD}/bash", dst: /usr/share/bash-completion/completions/tendril, expand: true}
  - {src: "${BUILD}/zsh", dst: /usr/share/zsh/vendor-completions/_tendril, expand: true}
  - {src: "${BUILD}/fish", dst: /usr/share/fish/vendor_completions.d/tendril.fish, expand: true}
  - {src: tendril.yaml, dst: /etc/tendril/tendril.yaml, type: config|noreplace}
  - {src: tendril.service, dst: /lib/systemd/system/tendril.service}
  - {src: tendril.sysusers, dst: /usr/lib/sysusers.d/tendril.conf}
  - {src: ../README.md, dst: /usr/share/doc/tendril/README.md}
  - {src: ../docs/, dst: /usr/share/doc/tendril/docs/}
  - {src: ../LICENSE, dst: /usr/share/doc/tendril/copyright}
scripts:
  postinstall: postinst
  preremove: prerm
  postremove: postrm
