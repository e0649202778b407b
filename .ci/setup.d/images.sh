# The independent unpacker of images, and a small image of Debian's packages: `shell`, and `python` on top of it.
apt_install umoci skopeo zstd

if [ ! -e "$DONEGATE_TOOLS/image/python.tar" ]; then
  rm -rf "$DONEGATE_TOOLS/image"
  mkdir -p "$DONEGATE_TOOLS/image"
  cd "$DONEGATE_TOOLS/image"
  apt-get update -qq
  umoci init --layout layout
  umoci new --image layout:empty

  # Arguments: the base's tag, the new tag, and the packages.
  add_layer() {
    local base=$1 tag=$2 packages
    shift 2
    packages=$(apt-get install --simulate --no-install-recommends -o Dir::State::status=/dev/null "$@" | awk '$1 == "Inst" { print $2 }')
    umoci unpack --image "layout:$base" "$tag"
    mkdir "$tag/packages"
    # shellcheck disable=SC2086
    (cd "$tag/packages" && apt-get download -qq -o APT::Sandbox::User=root $packages)
    for directory in bin sbin lib lib64; do
      mkdir -p "$tag/rootfs/usr/$directory"
      ln -sfn "usr/$directory" "$tag/rootfs/$directory"
    done
    for package in "$tag"/packages/*.deb; do
      dpkg-deb --fsys-tarfile "$package" | tar --extract --directory "$tag/rootfs" --keep-directory-symlink \
        --exclude=./usr/share/{doc,info,locale,man} --exclude=gconv
    done
    echo root:x:0:0:root:/root:/bin/bash >"$tag/rootfs/etc/passwd"
    umoci repack --image "layout:$tag" "$tag"
    umoci config --image "layout:$tag" --config.workingdir /app --config.env "IMAGE_NAME=$tag"
    skopeo copy --quiet --dest-compress-format zstd "oci:layout:$tag" "oci-archive:$tag.tar"
  }
  add_layer empty shell bash dash coreutils grep
  add_layer shell python python3
  rm -r layout ./*/packages
  chmod -R go+rX .
fi
