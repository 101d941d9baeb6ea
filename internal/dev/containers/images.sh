#!/bin/bash
# images.sh NAME... makes NAME.tar, an OCI archive, in the current folder. Buildah
# makes each of them from the files of Debian's packages, as this host has them.
set -euo pipefail
buildah() { command buildah --root "$PWD/storage" --runroot "$PWD/run" --storage-driver vfs "$@"; }

# take FILE... copies files into the context, with the libraries that they load.
take() {
	{ printf '%s\n' "$@"; ldd "$@" 2>/dev/null | grep -v ':$' | grep -o '/[^ ]*' || :; } | sort -u |
		while read -r file; do [[ ! -e $file ]] || install -Dp "$file" "context$file"; done
}

merged_usr() {
	mkdir -p context/usr/{bin,sbin,lib,lib64}
	ln -s usr/{bin,sbin,lib,lib64} context
}

# Nothing but busybox.
static() {
	mkdir context/bin
	cp /bin/busybox context/bin
	echo 'RUN ["/bin/busybox", "--install", "/bin"]'
}

# One program and its C library: no shell, and no accounts.
musl() {
	take /lib/ld-musl-*.so.1
	musl-gcc -o context/hello -xc - <<-'END'
		#include <stdio.h>
		#include <stdlib.h>
		#include <unistd.h>
		int main(void) { printf("%d:%d %s %s\n", getuid(), getgid(), getcwd(0, 0), getenv("GREETING")); }
	END
	cat <<-'END'
		ENV GREETING="hello from musl" PATH=/
		USER 65532:65533
		WORKDIR /srv/app
		ENTRYPOINT ["/hello"]
	END
}

# Layers that do all that a layer can.
glibc() {
	merged_usr
	take /bin/{sh,bash,cat,chmod,chown,env,id,ln,mkdir,mkfifo,mv,pwd,rm,sleep,touch,true} /sbin/setcap
	cat <<-'END'
		RUN mkdir -p /etc/profile.d /home/dev /opt/tool /t/gone/deep /t/emptied /t/folder /t/sticky /run/app \
		 && echo root:x:0:0::/root:/bin/bash >/etc/passwd && echo dev:x:1000:1001::/home/dev:/bin/bash >>/etc/passwd \
		 && echo dev:x:1001: >/etc/group && echo extra:x:1002:dev >>/etc/group && chown 1000:1001 /home/dev \
		 && echo 'PATH=/bin; for f in /etc/profile.d/*.sh; do . $f; done' >/etc/profile && echo shared >/etc/machine-id \
		 && cd /t && for f in gone/deep/a emptied/old deleted file linked owned 'odd name é'; do echo "$f" >"$f"; done \
		 && ln linked second && ln -s /t/linked absolute && ln -s nowhere dangling && mkfifo pipe \
		 && chown 70000:70001 owned && chmod 4755 owned && chmod 1777 sticky && touch -d 2001-02-03 linked \
		 && cat /bin/true >capable && setcap cap_net_raw+ep capable
		RUN cd /t && rm -r gone deleted emptied folder file && mkdir emptied file && echo new >emptied/new && echo now a file >folder
		ENV PATH=/opt/tool:/usr/bin TOOL="it's here"
		USER dev
		WORKDIR /home/dev
		CMD ["bash"]
	END
}

systemd() {
	merged_usr
	tar -cf - /usr/lib/systemd/system 2>/dev/null | tar -xC context
	take /lib/systemd/systemd{,-journald,-shutdown,-executor} /bin/{sh,mount,umount,sleep,systemctl}
	ln -s /lib/systemd/systemd context/sbin/init
	mkdir -p context/etc/systemd/system/multi-user.target.wants
	echo root:x:0:0::/root:/bin/sh >context/etc/passwd
	echo ID=debian >context/etc/os-release
	printf '[Service]\nExecStart=/bin/sleep infinity\n' >context/etc/systemd/system/mine.service
	ln -s ../mine.service context/etc/systemd/system/multi-user.target.wants
}

# Debian's own Python, git and C compiler: some size, and many files.
large() {
	merged_usr
	take /bin/sh /bin/true
	tar -cf - /usr/include /usr/lib/gcc /usr/lib/python3* /usr/lib/git-core 2>/dev/null | tar -xC context
}

for name; do
	mkdir context
	{ printf 'FROM scratch\nCOPY . /\n'; "$name"; } >Containerfile
	buildah build --quiet --layers --isolation=chroot --file=Containerfile --tag="$name" context >/dev/null
	buildah push --quiet "$name" "oci-archive:$name.tar"
	chmod 644 "$name.tar"
	rm -r context Containerfile
done
rm -rf storage run
