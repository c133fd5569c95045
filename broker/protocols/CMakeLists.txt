tandemq_library(protocol_host SOURCES conversions.c gate.c host.c inflate.c login.c neutral.c password.c rotation.c
  LINKS core PkgConfig::ISAL PkgConfig::LZ4 PkgConfig::ZSTD)
tandemq_library(protocol_native
  SOURCES native/consuming.c native/forwarded.c native/sending.c native/session.c native/streaming.c
  LINKS protocol_host proto_channel)
add_subdirectory(amqp)
add_subdirectory(openwire)
add_subdirectory(rocketmq)
add_subdirectory(stomp)
