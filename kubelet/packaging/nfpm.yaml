# packaging/deb sets the variables.
name: paddock-kubelet
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The Paddock authors <paddock@example.invalid>
homepage: https://github.com/paddock/paddock
description: |
  Kubernetes node whose Pods are Paddock's guests
  It makes a Paddock host a node, so that an ordinary Job runs each Pod in a
  virtual machine that cannot reach the cluster, the LAN or the host.

depends:
  - paddock (>= ${VERSION})

contents:
  - { src: "${STAGE}/paddock-kubelet", dst: /usr/bin/paddock-kubelet, expand: true, file_info: { mode: 0755 } }
  - { src: kubelet/packaging/paddock-kubelet@.service, dst: /usr/lib/systemd/system/, file_info: { mode: 0644 } }
  - { src: kubelet/deploy/*.yaml, dst: /usr/share/paddock-kubelet/, file_info: { mode: 0644 } }
  - { src: kubelet/deploy/make-kubeconfig, dst: /usr/share/paddock-kubelet/, file_info: { mode: 0755 } }

scripts:
  postinstall: kubelet/packaging/postinst
  preremove: kubelet/packaging/prerm
