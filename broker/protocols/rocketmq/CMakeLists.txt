tandemq_library(protocol_rocketmq
  SOURCES filter.c halves.c letter.c offsets.c pulling.c reading.c retrying.c roster.c sending.c signature.c transport.c
  LINKS proto_rocketmq protocol_formats PkgConfig::ISAL PkgConfig::OPENSSL)
