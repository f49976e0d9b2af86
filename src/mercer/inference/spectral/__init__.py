"""The leading eigenvectors of kernel matrices: kernel PCA, pre-images and clustering."""
