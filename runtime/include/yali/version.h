/* The version of these headers. */
#ifndef YALI_VERSION_H_
#define YALI_VERSION_H_

#define YALI_VERSION_MAJOR 0
#define YALI_VERSION_MINOR 2
#define YALI_VERSION_PATCH 0
#define YALI_VERSION_STRING "0.2.0"
/* One number, which is larger in every later version. */
#define YALI_VERSION (YALI_VERSION_MAJOR * 10000 + YALI_VERSION_MINOR * 100 + YALI_VERSION_PATCH)

#endif /* YALI_VERSION_H_ */
