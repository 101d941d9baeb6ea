# Runs after every recipe's scripts. Guests must share no identity with one
# another, and learn nothing about the host that built their image.

rm -f /etc/ssh/ssh_host_* /etc/hostname /etc/mailname /etc/resolv.conf
rm -f /var/lib/systemd/random-seed /var/lib/systemd/credential.secret /var/lib/dbus/machine-id
touch /etc/resolv.conf

# Empty, not missing: systemd then makes an id without treating the boot as a
# first one, which would enable every unit that it has a preset for.
: > /etc/machine-id

# The build did without fsync. The guest must not.
rm -f /etc/dpkg/dpkg.cfg.d/99mmdebstrap
