# All that building Relight needs, for a Linux other than Debian 12. See docs/getting-started.md.
name: relight
channels: [conda-forge]
dependencies:
  - clangxx=22
  - lld=22
  - llvmdev=22
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - pkg-config
  - cli11
  - eigen
  - fmt
  - libboost-devel
  - libzip
  - minizip
  - nlohmann_json
  - pugixml
  - zlib
  - zstd
