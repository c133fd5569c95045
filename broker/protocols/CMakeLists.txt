tandemq_library(protocol_formats SOURCES inflate.c neutral.c
  LINKS session PkgConfig::ISAL PkgConfig::LZ4 PkgConfig::ZSTD)
tandemq_library(protocol_native
  SOURCES native/connection.c native/consuming.c native/forwarded.c native/framing.c native/sending.c
          native/streaming.c
  LINKS protocol_formats proto_channel)
add_subdirectory(amqp)
add_subdirectory(openwire)
add_subdirectory(rocketmq)
add_subdirectory(stomp)
