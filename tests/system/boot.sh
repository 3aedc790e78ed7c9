#!/bin/sh
# Becomes systemd, on a copy-on-write view of this machine. Run as PID 1 of fresh namespaces: boot.sh SCRATCH_FOLDER
set -eu

mount -t tmpfs scratch "$1"
cd "$1"
mkdir changes work root
mount -t overlay root -o "lowerdir=/,upperdir=$PWD/changes,workdir=$PWD/work" root
cd root

mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for folder in run dev; do
    mount -t tmpfs -o mode=755 "$folder" "$folder"
done
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev/
mkdir dev/shm dev/pts
mount -t devpts -o newinstance,ptmxmode=0666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

# The kernel is shared, so nothing that this machine starts at boot may start here.
rm -rf etc/systemd/system/*.wants
for target in sysinit sockets timers multi-user local-fs; do
    rm -rf "lib/systemd/system/$target.target.wants"
done
: >etc/fstab
mkdir -p run/systemd/system
printf '[Unit]\nWants=%s\nAfter=multi-user.target\n' \
    "multi-user.target timers.target systemd-journald.service systemd-journald-dev-log.socket dbus.socket" \
    >run/systemd/system/test-host.target

mkdir .outside
pivot_root . .outside
umount -l /.outside
exec env -i container=test-host /lib/systemd/systemd --unit=test-host.target
