/* Preloaded before nss_wrapper, which crashes if it reloads its hosts file in one thread while
 * another looks a name up. */
#include <dlfcn.h>
#include <pthread.h>

struct addrinfo;
typedef int resolver(const char *, const char *, const struct addrinfo *, struct addrinfo **);
__attribute__((visibility("default"))) resolver getaddrinfo;

int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    resolver *next = (resolver *)dlsym(RTLD_NEXT, "getaddrinfo");
    pthread_mutex_lock(&lock);
    int failure = next(host, service, hints, found);
    pthread_mutex_unlock(&lock);
    return failure;
}
