"""The smallest archives that pass for an LLVM and for ROCR-Runtime's source."""

import gzip
import io
import tarfile


def holding(name):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(name))
    return gzip.compress(content.getvalue(), mtime=0)


LLVM = holding("llvm/lib/libLLVMSupport.a")
RUNTIME = holding("rocr/runtime/hsa-runtime/CMakeLists.txt")
