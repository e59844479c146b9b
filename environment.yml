# The C libraries and build tools. `make` installs them into .deps/conda; any conda client can too.
name: whelk
channels:
  - conda-forge
dependencies:
  - cmake=4.4
  - cmocka=2.0
  - jansson=2.15
  - libjpeg-turbo=3.2
  - libnghttp2=1.68
  - libpng=1.6
  - libuv=1.52
  - ninja=1.13
  - openssl=3.6
  - protobuf-c=1.5
  - zlib=1.3
