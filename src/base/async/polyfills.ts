// Node 20 lacks Promise.withResolvers, which libp2p and our own code call.
Promise.withResolvers ??= <T>(): PromiseWithResolvers<T> => {
  const settlers = {} as Omit<PromiseWithResolvers<T>, 'promise'>
  const promise = new Promise<T>((resolve, reject) => Object.assign(settlers, { resolve, reject }))
  return { promise, ...settlers }
}
