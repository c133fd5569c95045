tandemq_library(protocol_rocketmq
  SOURCES filter.c groups.c halves.c message.c offsets.c pulling.c reading.c retrying.c sending.c signature.c transport.c
  LINKS proto_rocketmq protocol_formats PkgConfig::ISAL PkgConfig::OPENSSL)
