// Preloaded into a process and its children: refuses and records every address but 127.0.0.1 and ::1.
// It sits below Python because TensorFlow and gRPC open their sockets from C.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int refuses_host(const char *call, const char *host) {
  const char *allowed[] = {"127.0.0.1", "::1", "::ffff:127.0.0.1", "localhost"};
  for (int i = 0; i < 4; i++)
    if (!host || !strcmp(host, allowed[i])) return 0;
  FILE *log = fopen(getenv("GUARD_LOG"), "a");
  fprintf(log, "%s %s\n", call, host);
  fclose(log);
  errno = EACCES;
  return 1;
}

static int refuses(const char *call, const struct sockaddr *address) {
  char host[INET6_ADDRSTRLEN];
  if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return 0;
  const void *number = address->sa_family == AF_INET ? (void *)&((struct sockaddr_in *)address)->sin_addr
                                                     : (void *)&((struct sockaddr_in6 *)address)->sin6_addr;
  return refuses_host(call, inet_ntop(address->sa_family, number, host, sizeof host));
}

int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t size) {
  return refuses("connect", to.__sockaddr__) ? -1 : REAL(connect)(fd, to, size);
}

int bind(int fd, __CONST_SOCKADDR_ARG at, socklen_t size) {
  return refuses("bind", at.__sockaddr__) ? -1 : REAL(bind)(fd, at, size);
}

ssize_t sendto(int fd, const void *data, size_t length, int flags, __CONST_SOCKADDR_ARG to, socklen_t size) {
  return refuses("sendto", to.__sockaddr__) ? -1 : REAL(sendto)(fd, data, length, flags, to, size);
}

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  return refuses_host("lookup", host) ? EAI_NONAME : REAL(getaddrinfo)(host, service, hints, found);
}
